"""QLoRA fine-tuning, and exports of its adapters."""
