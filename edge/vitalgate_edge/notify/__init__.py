"""`[[notify]]`: tell people of the alarms that wait, through Apprise."""
