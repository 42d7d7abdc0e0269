"""What needs attention, for the overview, the API and the command line.

A check looks for one kind of trouble in the live rows, and yields an item for each case of it.
Only acknowledgements are stored. One holds until its trouble ends or happens anew.
"""
