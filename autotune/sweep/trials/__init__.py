"""The measured part of a sweep: which engine starts to make, and what each is sent."""
