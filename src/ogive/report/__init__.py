"""Text, pictures and pages about results."""
