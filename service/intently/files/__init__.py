"""Reading the event and item files that users bring, and writing files for them."""
