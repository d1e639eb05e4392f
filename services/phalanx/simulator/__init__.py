"""The production engine on a virtual clock, with its readers and reports."""
