"""The seven news features: prompts, labelling, fine-tuning, scoring and grading."""

import logging

import lazy_loader

import qtcore  # noqa: F401 (it sets up the threads, and so must load before torch)

# Unsloth installs torchao, whose import makes torch warn about enums in every command.
logging.getLogger("torch.utils._pytree").addFilter(lambda record: "Enum" not in record.getMessage())

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
