"""The one gradebook writer, and what is made from the gradebook: feedback, report, export."""
