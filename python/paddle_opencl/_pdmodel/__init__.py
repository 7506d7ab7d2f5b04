"""Models in Paddle 2's format. Paddle translates any of them to the new IR, but drops what its new ops have no place
for. So `upgrade` rewrites old forms, and `survivors` says whether all that is left is known to keep its meaning."""
