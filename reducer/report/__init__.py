"""The report as frozen data, and its forms: terminal, notebook, post, picture and zip. Nothing here builds."""
