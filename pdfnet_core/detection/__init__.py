"""From labels and box maps to objects, with a sign's kind and a light's state."""
