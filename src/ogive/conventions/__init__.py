"""What each other tool minimises, mapped to and from the canonical objective."""
