"""`make stack`: the services of compose.yaml as plain processes on loopback. Not part of the installed package."""
