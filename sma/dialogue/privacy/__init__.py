"""What is sensitive, what a policy allows, and the record of what was done."""
