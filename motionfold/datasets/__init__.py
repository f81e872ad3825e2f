"""One module per dataset: its classes, file scan, protocols and single-file reader.

Worker processes import these modules to read files, so none of them imports torch.
"""
