"""The notebook widgets. `static/` holds their front end, built from js/."""
