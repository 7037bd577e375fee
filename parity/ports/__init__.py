"""What a user's own port needs: its weights paired by name, and its first layer that differs."""
