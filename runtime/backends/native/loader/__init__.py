"""Bring object code into this process. Nothing here needs the compiler, so cached code starts quickly."""
