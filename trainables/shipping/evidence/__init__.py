"""What a bundle keeps of its data: its guarantees, what drift is judged by, and the rows that it has seen."""
