"""Facts about single instructions: kind, title, scope, layout and called bodies."""
