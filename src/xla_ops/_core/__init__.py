"""What every layer shares: plans, the `Kernel` record, and facts about arrays."""
