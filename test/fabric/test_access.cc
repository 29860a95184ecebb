/* Whom an endpoint answers, and what it costs in descriptors. */
