"""What imported rows say of their order, into message edges and stamps that respect them."""
