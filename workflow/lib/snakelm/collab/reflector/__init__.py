"""What the reflection model is trained on."""
