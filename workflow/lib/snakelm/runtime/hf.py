"""transformers, quiet and quicker to load. Import it from here."""

import transformers

__all__ = ["transformers"]

# It would import scikit-learn, and with that pandas, for assisted generation, which is not used.
transformers.utils.is_sklearn_available = lambda: False
transformers.utils.logging.disable_progress_bar()
