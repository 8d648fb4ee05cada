"""One module a command, holding the public function of the same name."""
