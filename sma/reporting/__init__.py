"""Result files to tables and figures. Nothing here runs a learner."""
