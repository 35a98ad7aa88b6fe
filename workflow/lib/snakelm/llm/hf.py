"""transformers, without its progress bars. Import it from here."""

import transformers

__all__ = ["transformers"]

transformers.utils.logging.disable_progress_bar()
