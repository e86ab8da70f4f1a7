"""Writing a fleet as a stand-alone Pulumi project, by tracing the program that deploys it."""
