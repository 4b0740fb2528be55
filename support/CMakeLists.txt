cellrun_part(support .)
