"""Loss, prices and policies. Nothing here can see the truth or an unbought vote."""
