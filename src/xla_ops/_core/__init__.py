"""What every layer shares: plans, the `Formula` record, and facts about arrays."""
