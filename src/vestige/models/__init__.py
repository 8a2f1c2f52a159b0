"""The model interface, with local and served implementations."""
