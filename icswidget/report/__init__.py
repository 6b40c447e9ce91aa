"""Every sentence and plot about a result, made from its records."""
