"""From located frames to a map. Its frame has z up, and its ground plane is x and y."""
