"""The canvas backend and the player in JavaScript, and the JSON that Python sends to them."""
