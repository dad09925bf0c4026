"""HLO as data: shapes, modules, their parser and their printer."""
