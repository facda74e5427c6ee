mod storage_suite;
