"""What a learner may see, and which of it the training period gives evidence for."""
