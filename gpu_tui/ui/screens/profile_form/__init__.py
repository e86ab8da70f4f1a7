"""The parts of the profile form, which `editor.py` puts together."""
