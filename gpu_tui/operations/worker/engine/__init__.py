"""All that knows Pulumi's CLI, SDK, events and files."""
