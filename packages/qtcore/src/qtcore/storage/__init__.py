"""Files that appear whole, folders that resume, and the records kept beside them."""
