encryptionsalt: v1:V4/D62o1kgE=:v1:IbPZ7Qc5TKtFhuBZ:bYbxZyftqsslxhrlPWdRHqGmBn0UhQ==
