"""The ask/tell loop and its ledger, for live campaigns and for replays."""
