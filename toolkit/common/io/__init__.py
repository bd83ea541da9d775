"""Reading tables that users supply, and converting their columns."""
