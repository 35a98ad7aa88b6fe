"""Tasks and genomes, as users save them."""
