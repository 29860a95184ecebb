/* What a program is told when a connection breaks, or memory runs short. */
