"""The measurements that docs/reproduction.md and docs/performance.md quote."""
