"""Forms that are derived from the pydantic models. They collect values and place errors."""
