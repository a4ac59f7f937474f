"""Teaching the policy, by rewards for whole traces and for each of their stages."""
