/* Nothing of secrets can be tested without the provider, which has the cipher. */
