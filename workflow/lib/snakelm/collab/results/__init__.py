"""The study's measures, tables and figures."""
