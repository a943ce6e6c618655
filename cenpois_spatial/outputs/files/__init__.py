"""Result files and the directories that contain them."""
