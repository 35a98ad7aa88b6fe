"""Selection, and the study's tables and figures."""
