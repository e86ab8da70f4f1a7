"""Google's own provider, on a loopback stand-in for Google's APIs. See docs/rig.md."""
